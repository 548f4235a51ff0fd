import { call, pages, send } from "../api.js";
import { h } from "../dom.js";
import { number, stamp } from "../format.js";
import { act, notify, query, viewer } from "../live.js";
import { button, dialog, field } from "./forms.js";
import { card, code, empty, link, muted } from "./layout.js";
import { localTable } from "./tables.js";

/**
 * @param {"DownloadCheckpoint" | "DownloadFiles"} method
 * @param {unknown} request
 * @param {string} name Of the file, without its extension.
 */
export const tarButton = (method, request, name) =>
  button("Download", () =>
    act(async () => {
      notify("Downloading…");
      const href = URL.createObjectURL(await (await send(method, request)).blob());
      Object.assign(document.createElement("a"), { href, download: `${name}.tar` }).click();
      setTimeout(() => URL.revokeObjectURL(href), 60_000);
    }),
  );

/** @param {string} id */
export const downloadButton = (id) => tarButton("DownloadCheckpoint", { id }, id);

/**
 * Adds a version to a model, which is a note.
 * @param {string} checkpoint
 * @param {string} workspace
 * @param {string} name
 */
async function register(checkpoint, workspace, name) {
  const key = `model/${name}`;
  const note = (await call("ListNotes", { key_prefix: key })).notes.find(
    (each) => each.key === key,
  );
  const blank = { notes: "", labels: [], metadata: {} };
  const model = note
    ? JSON.parse(note.json)
    : { ...blank, description: "", archived: false, versions: {}, lastVersion: 0 };
  const [version, time] = [++model.lastVersion, new Date().toISOString()];
  model.versions[version] = {
    ...blank,
    version,
    checkpoint,
    name: "",
    comment: "",
    username: viewer().user,
    creationTime: time,
    lastUpdatedTime: time,
  };
  await call("SetNote", {
    about: note?.about ?? `workspace/${workspace}`,
    key,
    json: JSON.stringify(model),
    revision: note?.revision ?? 0,
  });
}

/**
 * @param {string} reference
 * @param {string} workspace
 * @param {v1.SearcherSpec} [searcher]
 */
export function checkpoints(reference, workspace, searcher) {
  const all = query("checkpoints", reference, () => pages("ListCheckpoints", { reference }, 10));
  /** @param {string} id */
  const askName = (id) =>
    dialog(
      "Register as a model's next version",
      "Register",
      [
        field("Model", { name: "name", required: true }),
        muted("The checkpoint is kept for as long as that version is."),
      ],
      ({ name }) => register(id, workspace, name),
      "It is registered.",
    );
  return card(
    "Checkpoints",
    all?.[9]?.next_page_token && muted("These are the first 10,000."),
    localTable(
      all?.flatMap((page) => page.checkpoints),
      empty(
        "There are no checkpoints",
        "Write a folder in ",
        code("$DROVER_CHECKPOINT_DIR"),
        ", and report its name.",
      ),
      [
        {
          title: "Job",
          sort: "job",
          value: (each) => +each.job_id,
          cell: (each) => link(`job/${each.job_id}`),
        },
        {
          title: "Step",
          kind: "number",
          sort: "step",
          value: (each) => +each.location.step,
          cell: (each) => number(+each.location.step),
        },
        !!searcher && {
          title: searcher.metric,
          kind: "number",
          sort: "value",
          value: (each) => each.value,
          cell: (each) => number(each.value),
        },
        { title: "Identifier", cell: (each) => code(each.location.id) },
        {
          title: "Saved",
          sort: "saved",
          value: (each) => Date.parse(each.report_time ?? ""),
          cell: (each) => stamp(each.report_time),
        },
        {
          title: "",
          kind: "fit",
          cell: ({ location }) =>
            h(
              "div.row",
              null,
              downloadButton(location.id),
              button("Register", () => askName(location.id)),
            ),
        },
      ],
      !searcher ? "-saved" : searcher.smaller_is_better ? "value" : "-value",
    ),
  );
}
