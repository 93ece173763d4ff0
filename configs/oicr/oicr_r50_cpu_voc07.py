# OICR for two CPU cores, on the frozen ResNet-50 and the small head of wsddn_r50_cpu_voc07.py.
_base_ = ["../wsddn/wsddn_r50_cpu_voc07.py"]

model = dict(
    roi_head=dict(
        refinement=dict(
            type="RefinementHead",
            miner=dict(type="OICRMiner"),
            stage_weights=[3.0, 1.0, 1.0],
        )
    ),
    test_cfg=dict(rcnn=dict(nms=dict(iou_threshold=0.3))),
)

optim_wrapper = dict(paramwise_cfg=dict(custom_keys=dict(refinement=dict(lr_mult=10))))
