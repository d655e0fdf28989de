import pytest

from portal.cli import online
from tests.support.running import Portal


def test_help_keeps_the_capital_of_a_name(poolwarden):
    assert "Report what Karpenter's repair will do" in poolwarden("check --help").out


@pytest.mark.parametrize(("line", "status"), [("migrate", 130), ("adduser ci", 130), ("worker", 0)])
def test_only_a_server_succeeds_when_it_is_interrupted(poolwarden, monkeypatch, line, status):
    def interrupt():
        raise KeyboardInterrupt

    monkeypatch.setattr(online, "start_django", interrupt)
    monkeypatch.setattr(online, "start_separately", interrupt)
    assert poolwarden(line).status == status


def test_the_demo_keeps_out_of_a_folder_with_a_real_account(tmp_path):
    portal = Portal(tmp_path).skip_migrating()
    assert portal.command("adduser", "Platform", "--role", "platform").returncode == 0
    refused = portal.command("demo", "--port", "0")
    assert (refused.returncode, "holds real data" in refused.stderr) == (2, True)
    assert not (portal.data / "demo").exists()
