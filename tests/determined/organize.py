"""Runs with the SDK, on a cluster that has no agent."""

import json
import sys

from determined.common import streams
from determined.common.api import bindings as api
from determined.experimental import client

master = client.Determined()
session = master._session
workspace = master.create_workspace("vision")
project = workspace.create_project("cats")
stream = streams.Stream(streams.LomondStreamWebSocket(session))
stream.subscribe(projects=streams.ProjectSpec(workspace_id=workspace.id))
assert [getattr(next(stream), "name", None) for _ in range(3)] == [None, "cats", None]
project.set_name("felines")
assert next(stream).name == "felines"
stream.close()
project.add_note("plan", "purr")
assert workspace.get_project("felines").notes == [{"name": "plan", "contents": "purr"}]

config = {"entrypoint": "true", "searcher": {"name": "grid", "metric": "loss"}}
config["hyperparameters"] = {"depth": {"type": "categorical", "vals": [1, 2]}}
config["resources"] = {"slots_per_trial": 0}
search = master.create_experiment(config, project_id=project.id)
search.set_notes("wide")
search.reload()
assert search.notes == "wide"


def runs(operator, value):
    depth = {"kind": "field", "columnName": "hp.depth", "operator": operator, "value": value}
    text = json.dumps({"filterGroup": {"kind": "group", "conjunction": "and", "children": [depth]}})
    request = api.v1SearchRunsRequest(filter=text, projectId=project.id, sort="hp.depth=desc")
    return [run.hyperparameters["depth"] for run in api.post_SearchRuns(session, body=request).runs]


assert (runs(">", 0), runs("<", 2), runs("=", "1")) == ([2, 1], [1], [])
request = api.v1KillExperimentsRequest(experimentIds=[search.id, 99], projectId=project.id)
results = api.post_KillExperiments(session, body=request, projectId=project.id).results
assert [bool(result.error) for result in results] == [False, True]
search.wait(interval=0.05)

other = master.create_workspace("audio")
other.create_project("birds")
search.move_to_project("audio", "birds")
master.create_model("net", workspace_name="vision")
api.patch_PatchModel(session, body=api.v1PatchModel(name="mesh"), modelName="net")
master.get_model("mesh").move_to_workspace("audio")
assert master.get_model("mesh").workspace_id == other.id
master.delete_workspace("vision")
assert [each.id for each in master.list_experiments()] == [search.id]
other.delete_project("birds")
assert not master.list_experiments()
json.dump([each.name for each in master.list_workspaces()], sys.stdout)
