// A character's deference and warmth over a conversation, each against its setpoint.

import { plot } from "../ui/plot.js";
import { hint } from "../ui/widgets.js";

const TRAITS = { deference: "Deference", warmth: "Warmth" };

export function mannerPlots(records) {
  const measured = records.map((record) => record.plugins?.critic?.manner);
  const latest = measured.findLast(Boolean);
  if (!latest) return null;
  const plots = Object.entries(TRAITS).map(([trait, title]) => {
    const line = (name, part) => ({ name, values: measured.map((manner) => manner?.[part][trait] ?? null) });
    return plot({
      title: `${title} by turn`,
      min: 0,
      max: 1,
      series: [line("Reply", "reply"), line("Running mean", "mean")],
      guides: [{ label: "Setpoint", value: latest.setpoint[trait] }],
    });
  });
  return [...plots, hint("The setpoint comes from the sheet and the sliders. A firm character is kept near it.")];
}
