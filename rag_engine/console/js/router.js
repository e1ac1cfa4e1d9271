// Addresses are #/section or #/section/id, and may have a query.

/** Members of `query` that are null or undefined are left out. */
export function link(section, id, query = {}) {
  const search = `${new URLSearchParams(Object.entries(query).filter(([, value]) => value != null))}`;
  return `#/${section}${id ? `/${encodeURIComponent(id)}` : ""}${search && `?${search}`}`;
}

/** `query` is what follows a question mark. An address that cannot be read has a section that does not exist. */
export function current() {
  const [place, query] = location.hash.split("?");
  const [start, section, id, ...rest] = place.split("/");
  try {
    if (start.length <= 1 && !rest.join(""))
      return {
        section: section || "chat",
        id: id ? decodeURIComponent(id) : null,
        query: Object.fromEntries(new URLSearchParams(query)),
      };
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
