import { call } from "../api.js";
import { h } from "../dom.js";
import { count, elapsed, isFinished, stamp } from "../format.js";
import { ask, keep, query } from "../live.js";
import { activity } from "../parts/activity.js";
import { checkpoints } from "../parts/checkpoints.js";
import { curves } from "../parts/curves.js";
import { files } from "../parts/files.js";
import { card, code, facts, heading, link, loading, muted, phase, tabs } from "../parts/layout.js";
import { logs } from "../parts/logs.js";
import { timeline } from "../parts/timeline.js";
import { shown } from "../parts/trials.js";
import { controls, hparams, priority, status } from "../parts/work.js";

/**
 * Those who may not get in are offered nothing.
 * @param {v1.GetJobResponse} found
 */
function waysIn({ job, spec }) {
  if (job.phase !== "PHASE_RUNNING") return null;
  if (spec.interactive?.kind === "shell") return code(`drover open job/${job.id}`);
  return spec.endpoints
    .filter(({ tcp }) => !tcp)
    .slice(0, 4)
    .map(({ port }) => {
      const state = keep(`ready ${port}`, () => ({ ready: false }));
      const way = query(
        `link ${port}`,
        job.id,
        () => call("GetLink", { job_id: job.id, port, probe: true }).catch(() => null),
        { still: state.ready },
      );
      state.ready = !!way?.ready;
      const name = port ? `port ${port}` : (spec.interactive?.kind ?? "its page");
      return (
        way &&
        (way.ready
          ? h(
              "a.button.primary",
              { href: way.path, target: "_blank", rel: "noopener" },
              `Open ${name}`,
            )
          : muted(`Waiting for ${name}…`))
      );
    });
}

/** @param {v1.GetJobResponse} found */
function overview(found) {
  const gpus = found.attempts.some((each) => each.on_gpus) && activity({ job_id: found.job.id });
  return [timeline(found), gpus && card("GPUs", null, gpus), logs(found)];
}

/**
 * Without what is at its default.
 * @param {v1.JobSpec} spec
 */
function described(spec) {
  /**
   * @param {string} key
   * @param {any} value
   */
  const given = (key, value) =>
    key &&
    (!value ||
      (value instanceof Object && !Object.values(value).some((each) => each !== undefined)))
      ? undefined
      : value;
  return JSON.stringify(JSON.parse(JSON.stringify(spec), given), null, 2);
}

/** @param {string} id */
export function jobPage(id) {
  const found = ask("GetJob", { id });
  if (!found) return loading();
  const { job, spec } = found;
  const reference = `job/${id}`;
  const container = spec.roles.length === 1 ? spec.roles[0].container : undefined;
  const command = container?.user_command.length ? container.user_command : container?.command;
  const values = Object.entries(hparams(job))
    .map(([name, value]) => `${name}=${shown(value)}`)
    .join("  ");
  return [
    heading(
      job.name || reference,
      [muted(reference), phase(job)],
      waysIn(found),
      controls(reference, job),
    ),
    facts({
      "Trial of": job.trial && link(`experiment/${job.trial.experiment_id}`),
      Kind: spec.origin?.kind,
      Roles: spec.roles
        .map(
          (role) =>
            `${role.replicas ?? 1} × ${role.name} with ${count(role.resources?.slots ?? 0, "slot")}`,
        )
        .join(", "),
      Command: !!command?.length && code(command.join(" ")),
      Code:
        spec.provenance &&
        [
          spec.provenance.commit.slice(0, 12),
          spec.provenance.branch && `on ${spec.provenance.branch}`,
          spec.provenance.dirty && "with uncommitted changes",
        ]
          .filter(Boolean)
          .join(" "),
      Owner: job.owner,
      "Pool and queue": `${job.pool}, ${job.queue}`,
      Priority: !isFinished(job) && !job.trial && priority(reference, job.priority),
      Created: stamp(job.create_time),
      [job.end_time ? "Took" : "Since its start"]: elapsed(job.start_time, job.end_time),
      Restarts: job.restarts > 0 && `${job.restarts} of ${spec.max_restarts}`,
      Interruptions: job.interruptions || null,
      "Exit code": job.exit_code,
      "Log matches": job.troubles?.matches.join(", "),
      Hyperparameters: values && code(values),
    }),
    status(reference, job),
    tabs({
      Overview: () => overview(found),
      Metrics: () => curves("Curves", [id], isFinished(job)),
      Checkpoints: () => checkpoints(reference, job.workspace),
      Files: () => files(reference),
      Spec: () => card("Spec", null, h("pre", { tabindex: 0 }, described(spec))),
    }),
  ];
}
