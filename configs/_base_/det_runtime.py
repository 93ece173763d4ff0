_base_ = ["mmdet::_base_/default_runtime.py"]

custom_imports = dict(imports=["mmwsl"])
runner_type = "WeakRunner"
randomness = dict(seed=0)

default_hooks = dict(
    # mmengine deletes the oldest checkpoint before it writes the next, so keep two.
    checkpoint=dict(max_keep_ckpts=2),
    # Only for visualization. It is low because WSDDN's scores sum to at most 1 per class and image.
    visualization=dict(score_thr=0.05),
)
