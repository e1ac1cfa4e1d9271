import { svg } from "./dom.js";

const PATHS = {
  chat: "M4 5h16v11H10l-4 4v-4H4z",
  personas: "M4 7h8m4 0h4M4 17h4m4 0h8M12 7a2 2 0 1 0 4 0 2 2 0 1 0-4 0M8 17a2 2 0 1 0 4 0 2 2 0 1 0-4 0",
  documents: "M6 3h8l4 4v14H6zM14 3v4h4M9 12h6M9 16h6",
  compare: "M4 5h6v14H4zM14 5h6v14h-6z",
  reports: "M5 20v-8M12 20V4M19 20V9",
  plus: "M12 5v14M5 12h14",
  send: "M12 19V5M6 11l6-6 6 6",
  stop: "M7 7h10v10H7z",
  again: "M19 12a7 7 0 1 1-2.3-5.2L19 9M19 4v5h-5",
  copy: "M9 9h11v11H9zM5 15H4V4h11v1",
  why: "M4 5h16v14H4zM14 5v14",
  list: "M4 7h16M4 12h16M4 17h10",
  close: "M6 6l12 12M18 6 6 18",
  back: "M14 6l-6 6 6 6",
  forward: "M10 6l6 6-6 6",
  edit: "M5 19l1-4L16 5l3 3L9 18zM14 7l3 3",
  remove: "M5 7h14M10 7V4h4v3M7 7l1 13h8l1-13",
  upload: "M12 15V4M8 8l4-4 4 4M5 15v5h14v-5",
  download: "M12 4v11M8 11l4 4 4-4M5 15v5h14v-5",
  pin: "M12 21v-6M6 15h12l-3-5V4H9v6z",
  user: "M8 8a4 4 0 1 0 8 0 4 4 0 1 0-8 0M5 20c1-6 13-6 14 0",
};

export const icon = (name) =>
  svg("svg", { class: "icon", viewBox: "0 0 24 24", "aria-hidden": "true" }, svg("path", { d: PATHS[name] }));
