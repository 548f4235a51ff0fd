// What jobs and experiments have in common.

import { call } from "../api.js";
import { h } from "../dom.js";
import { isFinished } from "../format.js";
import { act, ask, watch } from "../live.js";
import { param } from "../route.js";
import { button, dialog, search, selector } from "./forms.js";

/** @type {Record<string, v1.Phase[]>} */
const PHASES = {
  queued: ["PHASE_QUEUED", "PHASE_RESTARTING"],
  running: [
    "PHASE_RUNNING",
    "PHASE_PAUSING",
    "PHASE_COMPLETING",
    "PHASE_FAILING",
    "PHASE_CANCELING",
  ],
  paused: ["PHASE_PAUSED"],
  completed: ["PHASE_COMPLETED"],
  failed: ["PHASE_FAILED"],
  canceled: ["PHASE_CANCELED"],
};

export const filter = () => ({
  text: param("text"),
  owner: param("owner"),
  label: param("label"),
  workspace: param("workspace"),
  phases: PHASES[param("phase")] ?? [],
});
export const isFiltered = () => Object.values(filter()).some((value) => value.length);

export const filterTools = () => [
  search("Name", "text"),
  search("Owner", "owner"),
  search("Label", "label"),
  search("Workspace", "workspace"),
  selector("Phase", "phase", {
    "": "Any phase",
    ...Object.fromEntries(Object.keys(PHASES).map((name) => [name, name])),
  }),
];

/**
 * @param {string} reference
 * @param {v1.Job | v1.Experiment} work
 */
export function controls(reference, work) {
  /** @param {v1.Action} action */
  const control = (action) => () => call("Control", { reference, action });
  const paused = /PAUS/.test(work.phase);
  return (
    !isFinished(work) && [
      button(paused ? "Resume" : "Pause", () =>
        act(control(paused ? "ACTION_RESUME" : "ACTION_PAUSE")),
      ),
      button(
        "Kill",
        () =>
          dialog(
            `Kill ${reference}?`,
            "Kill",
            "Its tasks get ten seconds to save.",
            control("ACTION_CANCEL"),
          ),
        "danger",
      ),
    ]
  );
}

/**
 * @param {string} reference
 * @param {number} value
 */
export function priority(reference, value) {
  /** @param {import("./forms.js").Input} event */
  const onchange = async ({ target }) => {
    const chosen = target.valueAsNumber;
    // It shows the new value only once the master does.
    target.value = `${value}`;
    if (chosen)
      await act(
        () => call("Update", { reference, priority: chosen }),
        `${reference} has priority ${chosen}.`,
      );
  };
  return h("input.short", {
    key: reference,
    type: "number",
    min: 1,
    max: 99,
    value,
    onchange,
    "aria-label": `Priority of ${reference}`,
    title: "1 is the most urgent",
  });
}

/**
 * Why it is not simply running.
 * @param {string} reference
 * @param {v1.Job | v1.Experiment} work
 */
export function status(reference, work) {
  // What it waits for may be anything in the cluster.
  if (PHASES.queued.includes(work.phase)) watch("");
  const text = isFinished(work) ? work.reason : ask("Explain", { reference })?.explanation;
  return text && h("p.note", { class: work.phase === "PHASE_FAILED" && "bad" }, text);
}

/**
 * @param {v1.Job} job
 * @returns {Record<string, unknown>} With nested names joined by dots.
 */
export function hparams(job) {
  /**
   * @param {[string, any]} entry
   * @returns {[string, unknown][]}
   */
  const leaves = ([name, value]) =>
    value instanceof Object && !Array.isArray(value)
      ? Object.entries(value).flatMap(([key, inner]) => leaves([`${name}.${key}`, inner]))
      : [
          [
            name,
            typeof value === "number" || typeof value === "string" ? value : JSON.stringify(value),
          ],
        ];
  return Object.fromEntries(
    Object.entries(JSON.parse(job.trial?.hparams_json || "{}")).flatMap(leaves),
  );
}
