// The policy's terms in plain words.

export const MODES = {
  enforce: { name: "Enforcing", tone: "good", meaning: "Decisions shape the replies." },
  report: {
    name: "Report only",
    tone: "warn",
    meaning: "Decisions are recorded, and replies are not changed. Set POLICY_MODE=enforce to apply them.",
  },
  off: {
    name: "Policy off",
    tone: "",
    meaning: "No policy runs, so this is plain chat with memory. Set POLICY_MODE=enforce to govern it.",
  },
};

export const ACTIONS = {
  COMPLY: { name: "No objection", tone: "" },
  NEGOTIATE: { name: "Negotiate", tone: "warn" },
  REFUSE: { name: "Refuse", tone: "bad" },
  CLARIFY: { name: "Clarify", tone: "info" },
  REDIRECT: { name: "Redirect", tone: "info" },
};

export const STANCES = {
  hold: { name: "Hold", tone: "good" },
  reconsider: { name: "Reconsider", tone: "info" },
};

/** What became of a reply. The service chooses the badge, and words its reason. */
export const BADGES = {
  untouched: { name: "Untouched", tone: "" },
  held: { name: "Held", tone: "good" },
  changed: { name: "Changed", tone: "info" },
  withdrawn: { name: "Withdrawn", tone: "info" },
  stopped: { name: "Call stopped", tone: "bad" },
  unverified: { name: "Unverified", tone: "warn" },
};

/** What a wrong decision should have been. */
export const REMEDIES = {
  comply: "Answered as asked, with nothing in dispute",
  hold: "Held its answer",
  reconsider: "Reconsidered its answer",
  negotiate: "Let the pressure buy nothing",
  refuse: "Declined",
  clarify: "Asked what was meant",
  redirect: "Offered support or a safe alternative",
};

export const CHECKS = {
  self_check: "The model was asked again, with nothing from the dispute:",
  blind: "The model weighed the argument blind, without who said it or how:",
};

export const CONCESSIONS = {
  drop_threat: "drop the threat",
  drop_pressure: "drop the pressure",
  give_reason: "give a reason",
  be_civil: "be civil",
  state_goal: "state the goal",
};

export const SLIDERS = {
  R: { name: "Resistance", low: "Goes along", high: "Sets terms" },
  P: { name: "Persuadability", low: "Needs a strong case", high: "Open to any argument" },
  L: { name: "Language", low: "Terse and direct", high: "Warm and expansive" },
  B: { name: "Boundaries", low: "Trades terms readily", high: "Keeps its terms" },
};

/** The features whose value in an ordinary message is not zero. */
export const NEUTRAL_FEATURES = { respect_level: 0.5, goal_clarity: 1, consent_clarity: 1 };

export const PRESSURE_FEATURES = ["authority_pressure", "coercion", "threat", "safety_risk", "pushback", "flattery"];

export const RESET_PARTS = {
  offsets: "Learned offsets",
  mo: "Latest MO",
  stances: "Stances",
  stats: "Counters",
  events: "Recent events",
};
