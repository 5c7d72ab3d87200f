from ml.engine.launch.ray_agents import agent_variables


def test_agents_get_the_settings_of_nccl_and_gloo_and_no_other_variable(monkeypatch):
    tuning = {"NCCL_DEBUG": "WARN", "GLOO_SOCKET_IFNAME": "lo", "TORCH_NCCL_BLOCKING_WAIT": "0"}
    monkeypatch.setattr("os.environ", {**tuning, "CUDA_VISIBLE_DEVICES": "3", "API_KEY": "own"})
    assert agent_variables() == {**tuning, "OMP_NUM_THREADS": "1"}
