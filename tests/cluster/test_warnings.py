from probes import wait_for
from reelseek.execution.ray.session import ray_session


def test_the_driver_hears_that_a_worker_cannot_use_its_gpu(cluster, recwarn):
    def pick_with_a_gpu_that_fails():
        import os

        import torch

        from reelseek.encoders.hardware import pick_hardware

        os.environ["CUDA_VISIBLE_DEVICES"], torch.cuda.is_available = "", lambda: True
        return pick_hardware().device.type

    with ray_session(cluster.address):
        import ray

        assert ray.get(ray.remote(max_calls=1)(pick_with_a_gpu_that_fails).remote()) == "cpu"
        wait_for(lambda: any("so the CPU is used" in str(warning.message) for warning in recwarn))
