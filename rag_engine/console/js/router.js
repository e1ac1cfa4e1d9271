// Addresses are #/section or #/section/id.

export const link = (section, id) => (id ? `#/${section}/${encodeURIComponent(id)}` : `#/${section}`);

/** `query` is what follows a question mark. An address that cannot be read has a section that does not exist. */
export function current() {
  const [place, query] = location.hash.split("?");
  const [start, section, id, ...rest] = place.split("/");
  try {
    if (start.length <= 1 && !rest.join(""))
      return { section: section || "chat", id: id ? decodeURIComponent(id) : null, query: new URLSearchParams(query) };
  } catch {
    // It has a stray percent sign.
  }
  return { section: null };
}

/** Shows that screen, afresh if it is the one already shown. */
export function go(section, id) {
  if (location.hash === link(section, id)) dispatchEvent(new Event("hashchange"));
  else location.hash = link(section, id);
}
