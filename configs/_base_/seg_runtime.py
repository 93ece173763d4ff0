_base_ = ["mmseg::_base_/default_runtime.py", "mmseg::_base_/schedules/schedule_20k.py"]

custom_imports = dict(imports=["mmwsl"])
runner_type = "WeakRunner"
randomness = dict(seed=0)
env_cfg = dict(cudnn_benchmark=False)  # images differ in size

# mmseg's schedules are iteration-based; these configs are epoch-based.
train_cfg = dict(_delete_=True, type="EpochBasedTrainLoop", max_epochs=1)
log_processor = dict(by_epoch=True)
default_hooks = dict(
    logger=dict(log_metric_by_epoch=True),
    # mmengine deletes the oldest checkpoint before it writes the next, so keep two.
    checkpoint=dict(by_epoch=True, interval=1, max_keep_ckpts=2),
)
