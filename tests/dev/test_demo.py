from tests.dev.terminal import runstead


def test_the_demo_pays_once_although_its_worker_is_killed_in_mid_refund(tmp_path):
    result = runstead("demo", "--crash", cwd=tmp_path, env={"TMPDIR": str(tmp_path), "RUNSTEAD_LEASE_SECONDS": "2"})

    assert result.returncode == 0, result
    for words in ("is scripted", "run.waiting", "reason=crashed", "Manifest fingerprint", "effect.succeeded"):
        assert words in result.stdout
    assert "own books: 1 payment\n" in result.stdout
    assert list(tmp_path.iterdir()) == []
