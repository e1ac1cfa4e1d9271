// Addresses are #/section or #/section/id.

export const link = (section, id) => (id ? `#/${section}/${encodeURIComponent(id)}` : `#/${section}`);

export function current() {
  const [, section, id] = location.hash.split("/");
  return { section, id: id ? decodeURIComponent(id) : null };
}

/** Shows that screen, afresh if it is the one already shown. */
export function go(section, id) {
  if (location.hash === link(section, id)) dispatchEvent(new Event("hashchange"));
  else location.hash = link(section, id);
}
