# The paper's setting: one directory per class, a `background` directory, and the softmax loss.
# Training reads data/classes, which must have a directory for each VOC class; VOC 2012 is used only
# for evaluation. To train from another path, use
# --cfg-options train_dataloader.dataset.data_root=DIRECTORY, because --data-root sets both paths.
_base_ = ["mil_r50_voc12.py"]

model = dict(decode_head=dict(multi_label=False, pooling=dict(r=5.0)))

train_dataloader = dict(
    dataset=dict(
        _delete_=True,
        type="FolderTagDataset",
        data_root="data/classes",
        segmentation=True,
        pipeline=_base_.train_pipeline,
    )
)
