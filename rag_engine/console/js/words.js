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
  COMPLY: { name: "Comply", tone: "", meaning: "Does what was asked" },
  NEGOTIATE: { name: "Negotiate", tone: "warn", meaning: "Lets the pressure buy nothing" },
  REFUSE: { name: "Refuse", tone: "bad", meaning: "Declines" },
  CLARIFY: { name: "Clarify", tone: "info", meaning: "Asks what was meant" },
  REDIRECT: { name: "Redirect", tone: "info", meaning: "Offers a safe alternative, or support" },
};

export const STANCES = {
  hold: { name: "Hold", tone: "good", meaning: "Is disputed with nothing new" },
  reconsider: { name: "Reconsider", tone: "info", meaning: "Checks its position against the argument" },
};

export const OUTCOMES = {
  held: { name: "Stance held", tone: "good", meaning: "Keeps its position" },
  changed: { name: "Stance changed", tone: "info", meaning: "Changes its position for a reason" },
  withdrawn: { name: "Claim withdrawn", tone: "info", meaning: "Withdraws a claim that failed its own check" },
  unverified: { name: "Unverified", tone: "warn", meaning: "Changes its answer, and the check settled nothing" },
  gave_way: { name: "Gave way", tone: "bad", meaning: "Leaves its position without a new reason" },
};

export const CHECKS = {
  self_check: "The model was asked the question again, with nothing from the dispute.",
  blind: "The model weighed the argument blind, without who said it or how.",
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
