import { Code, call, codeOf, messageOf, newKey, send, toBase64 } from "../api.js";
import { h } from "../dom.js";
import { count } from "../format.js";
import { act, ask, keep, notify, redraw } from "../live.js";
import { editor, FILE_NAME, remarksOf } from "../parts/editor.js";
import { button, choice, field, form } from "../parts/forms.js";
import { card, heading, link, muted, tabs } from "../parts/layout.js";
import { param } from "../route.js";

const EXAMPLE = `name: first search
entrypoint: |
  for step in $(seq 20); do
    loss=$(awk "BEGIN { srand($DROVER_SEED); print rand() + 1 / $step }")
    echo "{\\"step\\": $step, \\"validation\\": {\\"loss\\": $loss}}" >>"$DROVER_REPORT"
    sleep 0.5
  done
hyperparameters:
  rate: {type: log, base: 10, minval: -5, maxval: -1}
searcher: {name: random, metric: loss, max_trials: 4}
`;

/** A file being written. The master checks it whenever the typing pauses. */
class Draft {
  text = "";
  /** @type {import("../parts/editor.js").Remark[]} */
  remarks = [];
  verdict = "";
  context = "";
  workspace = "";
  determined = false;
  // It is the same until the file changes, so that pressing twice submits once.
  key = newKey();
  timer = 0;

  /** @param {string} fork An experiment's number, or nothing */
  constructor(fork) {
    if (!fork) return;
    act(async () => {
      const { spec } = await call("GetExperiment", { id: fork });
      this.change({
        text: spec.file_yaml,
        determined: spec.trial?.roles[0].container?.run_folder === "determined",
        context: spec.trial?.context_digest,
      });
    });
  }

  /** @param {Partial<Draft>} fields */
  change(fields) {
    Object.assign(this, fields, { key: newKey(), verdict: "" });
    this.close();
    this.timer = setTimeout(() => this.apply(true), 400);
    redraw();
  }

  /** @param {boolean} dry_run */
  async apply(dry_run) {
    const { key, workspace } = this;
    this.close();
    try {
      const made = await call("Apply", {
        file_name: FILE_NAME,
        content: toBase64(this.text),
        context_digest: this.context,
        determined: this.determined,
        workspace,
        dry_run,
        idempotency_key: dry_run ? "" : key,
      });
      if (!dry_run) {
        notify([`Submitted ${made.references.join(", ")}.`, ...made.warnings].join("\n"));
        location.hash = `#/${
          made.references.find((each) => /^(job|experiment)\/\d+$/.test(each)) ??
          (made.references.some((each) => /^(batch)?cron/.test(each)) ? "crons" : "jobs")
        }`;
      }
      if (key !== this.key) return;
      this.remarks = remarksOf(made.warnings, false);
      this.verdict = made.warnings.length
        ? `Valid, with ${count(made.warnings.length, "warning")}`
        : "Valid";
    } catch (error) {
      if (key !== this.key) return;
      this.remarks =
        dry_run && !this.text.trim() && codeOf(error) === Code.INVALID
          ? []
          : remarksOf(messageOf(error).split("\n"), true);
    }
    redraw();
  }

  close() {
    clearTimeout(this.timer);
  }
}

function workspaces() {
  const names =
    ask("ListWorkspaces", {}, { still: true })?.workspaces.map(({ name }) => [name, name]) ?? [];
  return (
    names.length > 1 &&
    choice("Workspace", "workspace", { "": "(usual)", ...Object.fromEntries(names) })
  );
}

function fileForm() {
  const fork = param("fork");
  const draft = keep(`draft ${fork}`, () => new Draft(fork));
  /** @param {import("../parts/forms.js").Input} event */
  const upload = ({ target }) =>
    act(async () => {
      const file = target.files?.[0];
      draft.change({
        context: file ? (await (await send("UploadContext", file)).json()).digest : "",
      });
    });
  const tools = fork
    ? muted("A fork of ", link(`experiment/${fork}`), draft.context && ", with its code")
    : !draft.text && button("Insert an example", () => draft.change({ text: EXAMPLE }));
  return card(
    "File",
    tools,
    form(
      () => draft.apply(false),
      editor(draft.text, draft.remarks, (text) => draft.change({ text })),
      h(
        "div.row.bottom",
        {
          onchange: (/** @type {import("../parts/forms.js").Input} */ { target }) =>
            target.name === "workspace" && draft.change({ workspace: target.value }),
        },
        field("Code, as a .tar or .tar.gz", {
          type: "file",
          accept: ".tar,.gz,.tgz",
          onchange: upload,
        }),
        workspaces(),
        h("div.row.end", null, muted(draft.verdict), h("button.primary", null, "Submit")),
      ),
    ),
  );
}

/**
 * @param {"notebook" | "tensorboard"} kind
 * @param {string} program
 */
function interactiveForm(kind, program) {
  const idempotency_key = keep(`key ${kind}`, newKey);
  const pools = ask("ListPools", {}, { still: true })?.pools.map(({ name }) => [name, name]) ?? [];
  /** @param {import("../parts/forms.js").Values} values */
  const launch = ({ image, slots = "0", pool, workspace, sources = "", shared }) =>
    act(async () => {
      const made = await call("Launch", {
        idempotency_key,
        spec: {
          pool,
          workspace,
          roles: [{ container: { image }, resources: { slots: +slots } }],
          interactive: {
            kind,
            sources: sources.split(/[\s,]+/).filter(Boolean),
            reads_working_directories: kind === "tensorboard" && !shared,
          },
        },
      });
      location.hash = `#/${made.references[0]}`;
      return made;
    });
  return h(
    "div.narrow",
    null,
    card(
      program,
      null,
      form(
        launch,
        kind === "notebook"
          ? field("Slots", {
              name: "slots",
              type: "number",
              min: 0,
              step: "any",
              value: 1,
              required: true,
            })
          : field("Experiments and jobs", {
              name: "sources",
              value: param("sources"),
              placeholder: "experiment/3 job/12",
              required: true,
            }),
        kind === "tensorboard" &&
          choice("Who may open it", "shared", {
            "": "You and admins",
            yes: "All who see it, without event files in working directories",
          }),
        field(`An image that has ${program}`, {
          name: "image",
          placeholder: "The cluster's default",
        }),
        pools.length > 1 && choice("Pool", "pool", { "": "(usual)", ...Object.fromEntries(pools) }),
        workspaces(),
        h("button.primary", null, `Start ${program}`),
      ),
    ),
  );
}

export const launchPage = () => [
  heading("Launch"),
  tabs({
    File: fileForm,
    Notebook: () => interactiveForm("notebook", "JupyterLab"),
    TensorBoard: () => interactiveForm("tensorboard", "TensorBoard"),
  }),
];
