# ResNet-50 with its last stage dilated to stride 16. A ResNet has no pretrained fc6 and fc7, so
# they are randomly initialized and have a higher learning rate than the backbone.
# For one device, with one image per step.
_base_ = ["wsddn_vgg16_voc07.py"]

model = dict(
    backbone=dict(
        model_name="resnet50.tv_in1k",
        model_args=dict(output_stride=16),
        frozen_layers=["conv1", "bn1", "layer1"],
    ),
    roi_head=dict(
        bbox_roi_extractor=dict(levels=[3, 1], offsets=(8, -24)),
        region_mlp=dict(in_features=2048 * (9 + 1), out_features=2048, model_name=None),
    ),
)

optim_wrapper = dict(
    optimizer=dict(lr=1e-4), paramwise_cfg=dict(custom_keys=dict(backbone=dict(lr_mult=0.1)))
)
