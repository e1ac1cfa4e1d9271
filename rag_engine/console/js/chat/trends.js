// MO and the learned offsets over a conversation, drawn between their bounds.

import { label } from "../ui/format.js";
import { plot } from "../ui/plot.js";
import { empty, hint } from "../ui/widgets.js";
import { SLIDERS } from "../words.js";
import { mannerPlots } from "./manner.js";

export function trends(turns) {
  const records = turns.map((turn) => turn.policy_debug ?? {});
  const drives = [...new Set(records.flatMap((record) => Object.keys(record.mo ?? {})))];
  if (!drives.length) return empty("Nothing to plot yet", "Each turn that the policy reads adds a point.");
  const bound = records.findLast((record) => record.offsets)?.offsets.delta_max;
  const line = (name, read) => ({ name, values: records.map((record) => read(record) ?? null) });
  const mo = drives.map((drive) => line(label(drive), (record) => record.mo?.[drive]));
  const offsets = Object.entries(SLIDERS).map(([key, { name }]) =>
    line(name, (record) => record.offsets?.[`delta_${key}`]),
  );
  return [
    mannerPlots(records),
    plot({ title: "MO by turn", min: -1, max: 1, series: mo }),
    hint("What this conversation has built up. It stays between −1 and 1, and relaxes with time."),
    bound > 0 && [
      plot({ title: "Learned offsets by turn", min: -bound, max: bound, series: offsets }),
      hint(`What the persona has learned. No slider can move more than ${bound} from where you set it.`),
    ],
  ];
}
