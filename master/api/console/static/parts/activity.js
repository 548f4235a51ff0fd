// How busy a pool or a job has been.

import { call } from "../api.js";
import { h } from "../dom.js";
import { color, percent } from "../format.js";
import { query } from "../live.js";
import { chart } from "./chart.js";

/**
 * @param {{pool: string} | {job_id: string}} subject
 * @param {number} [hours] The default is all.
 * @returns {import("../dom.js").View} Nothing while there is no sample.
 */
export function activity(subject, hours) {
  const since = () => (hours ? new Date(Date.now() - hours * 3600e3).toISOString() : undefined);
  const samples = query("activity", [subject, hours], () =>
    call("SampleActivity", { ...subject, since: since() }),
  )?.samples;
  if (!samples?.length) return null;
  /**
   * @param {string} title
   * @param {number} hue
   * @param {(sample: v1.Activity) => number | undefined} value
   * @param {number} top
   * @param {(value: number) => string} [format]
   */
  const area = (title, hue, value, top, format) =>
    samples.some((sample) => value(sample) !== undefined) &&
    chart({
      title,
      top,
      format,
      times: true,
      from: [samples],
      lines: () => [
        {
          label: title,
          color: color(hue),
          fill: color(hue, 0.15),
          data: samples.map((sample) => ({
            x: Date.parse(sample.time ?? ""),
            y: value(sample) ?? NaN,
          })),
        },
      ],
    });
  return h(
    "div.grid.low",
    null,
    "pool" in subject &&
      area(
        "Slots in use",
        0,
        (sample) => sample.slots_used,
        Math.max(1, ...samples.map((each) => each.slots)),
      ),
    area("GPU utilisation", 2, (sample) => sample.utilization, 1, percent),
    area("GPU memory in GiB", 3, ({ memory_bytes }) => memory_bytes && memory_bytes / 2 ** 30, 1),
  );
}
