"""Runners in one process are isolated from each other."""

import time
from pathlib import Path
from types import SimpleNamespace

from mmengine.registry import RUNNERS, DefaultScope

from mmwsl.apis.config import load_config


def test_runners_same_timestamp_have_separate_scopes_and_logs(tiny_config, tmp_path, monkeypatch):
    frozen_time = SimpleNamespace(
        time=lambda: 1e9, strftime=time.strftime, localtime=time.localtime
    )
    monkeypatch.setattr("mmengine.runner.runner.time", frozen_time)
    runners = []
    for name, scope in (("wsddn", "mmdet"), ("mil", "mmseg"), ("wsddn", "mmdet")):
        cfg = load_config(tiny_config(name), dict(work_dir=str(tmp_path)))
        runners.append(RUNNERS.build(cfg))
        assert DefaultScope.get_current_instance().scope_name == scope
    for index, runner in enumerate(runners):
        runner.logger.info(f"from run {index}")
        runner.message_hub.update_info("owner", index)
    for index, runner in enumerate(runners):
        (log,) = Path(runner.log_dir).glob("*.log")
        assert [n for n in range(3) if f"from run {n}" in log.read_text()] == [index]
        assert runner.message_hub.get_info("owner") == index
