import sys
from pathlib import Path

import pytest

import skilleval as se
from skilleval import export, judges
from tests import support


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    """One real database for all the tests, since making it takes seconds."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
        patch.delenv("MLFLOW_EXPERIMENT_NAME", raising=False)
        folder = tmp_path_factory.mktemp("mlflow")
        patch.chdir(folder)
        import mlflow

        uri = f"sqlite:///{folder / 'mlflow.db'}"
        mlflow.MlflowClient(uri)
        yield uri


@pytest.fixture
def client(store):
    import mlflow

    return mlflow.MlflowClient(store)


def runs_in(client, experiment):
    return client.search_runs([client.get_experiment_by_name(experiment).experiment_id])


@pytest.mark.integrations
def test_it_logs_parameters_metrics_and_the_report(run_of, store, client, tmp_path):
    import mlflow

    odd = [se.judge(name=name)(lambda ctx: 0.25) for name in ("../tone?", "../tone!")]
    run = run_of("good", "bad", "crash", also=odd)
    before = mlflow.get_tracking_uri()

    logged = client.get_run(export.mlflow(run, tracking_uri=store, tags={"pr": 12}))

    assert client.get_experiment(logged.info.experiment_id).name == "tea"
    assert (logged.info.run_name, logged.info.status) == (run.id, "FINISHED")
    assert logged.data.params.items() >= {"revision": run.info.revision, "agent": "function", "cases": "3"}.items()
    assert logged.data.tags.items() >= {"pr": "12", "skilleval.gate": "red"}.items()
    metrics = logged.data.metrics
    expected = {"pass_rate": 0.5, "passed": 1, "measured": 2, "errors": 1, "exit_code": 1, "input_tokens": 30}
    assert metrics.items() >= (expected | {"judge/timed/pass_rate": 0.5}).items()
    assert [value for name, value in metrics.items() if "tone" in name and name.endswith("mean")] == [0.25, 0.25]
    assert "cost_usd" not in metrics
    report = mlflow.artifacts.download_artifacts(f"{logged.info.artifact_uri}/report.html", dst_path=str(tmp_path))
    assert "the kettle broke" in Path(report).read_text("utf-8")
    assert (mlflow.active_run(), mlflow.get_tracking_uri(), run.verify()) == (None, before, [])


@pytest.mark.integrations
def test_logging_twice_adds_nothing(run_of, store, client):
    run = run_of("good")

    ids = {export.mlflow(each, experiment="twice", tracking_uri=store) for each in (run, se.Run.load(run.path))}

    assert ids == {each.info.run_id for each in runs_in(client, "twice")} and len(ids) == 1
    assert len(client.get_metric_history(ids.pop(), "pass_rate")) == 1


@pytest.mark.integrations
@pytest.mark.filterwarnings("ignore:The run stopped early")
def test_a_resumed_run_is_updated_and_a_namesake_is_not(store, client):
    def refuses(task):
        raise se.UnavailableError("The key was refused.")

    def logged(agent, runs_dir):
        config = se.Config(dataset=support.cases("cup"), judges=judges.Contains("Done"))
        run = se.Runner(config, backend=agent, runs_dir=runs_dir).run_sync(run_id="nightly")
        return client.get_run(export.mlflow(run, experiment="resumed", tracking_uri=store))

    cut, whole, namesake = logged(refuses, "a"), logged(support.agent_that(), "a"), logged(support.agent_that(), "b")

    assert cut.info.run_id == whole.info.run_id != namesake.info.run_id
    assert (cut.info.status, cut.data.metrics["exit_code"], cut.data.metrics.get("pass_rate")) == ("KILLED", 2, None)
    assert (whole.info.status, whole.data.metrics["exit_code"], whole.data.metrics["pass_rate"]) == ("FINISHED", 0, 1)


@pytest.mark.integrations
def test_a_failure_says_where_the_run_is_and_hides_the_password(run_of, store, client):
    run = run_of("good")
    client.delete_experiment(client.create_experiment("gone"))

    with pytest.raises(se.UnavailableError, match='"gone" is deleted'):
        export.mlflow(run, experiment="gone", tracking_uri=store)
    with pytest.raises(se.UnavailableError, match="nonsense://") as caught:
        export.mlflow(run, tracking_uri="nonsense://me:sesame@store")

    assert str(run.path) in str(caught.value) and "sesame" not in str(caught.value)


def tracked(uri):
    support.write("cases/cup/input.yaml", "prompt: Brew a cup")
    text = f"""
        execution: {{prompt: "{{prompt}}"}}
        dataset: {{path: cases}}
        judges: [{{name: fine, check: return True}}]
        mlflow: {{experiment: from-file, tracking_uri: "{uri}", tags: {{team: drinks}}}}
    """
    return se.Runner(support.write("eval.yaml", text), backend=support.agent_that())


@pytest.mark.integrations
def test_the_block_of_an_eval_yaml_logs_the_run(store, client):
    run = tracked(store).run_sync()

    (logged,) = runs_in(client, "from-file")
    assert (logged.info.run_name, logged.data.tags["team"], logged.data.metrics["pass_rate"]) == (run.id, "drinks", 1)


@pytest.mark.integrations
def test_a_tracking_failure_does_not_lose_the_run(store):
    with pytest.warns(se.SkillEvalWarning, match="MLflow did not take"):
        run = tracked("nonsense://store").run_sync()

    assert se.Run.load(run.path).gate.passed


def test_a_missing_extra_is_named(run_of, monkeypatch):
    monkeypatch.setitem(sys.modules, "mlflow", None)

    with pytest.raises(se.UnavailableError, match=r'pip install "\.\[mlflow\]"'):
        export.mlflow(run_of("good"))
