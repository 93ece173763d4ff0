Collections:
- Name: mmwsl default recipe
  README: configs/fast/README.md
Models:
- Name: fast_vit-b_voc07
  In Collection: mmwsl default recipe
  Config: configs/fast/fast_vit-b_voc07.py
  Metadata:
    Epochs: 9
  Results:
  - Task: Weakly Supervised Object Detection
    Dataset: VOC07 train -> dev (1,000 val images)
    Metrics:
      mAP: 65.9
  - Task: Weakly Supervised Semantic Segmentation
    Dataset: VOC07 train -> segmentation val
    Metrics:
      mIoU: 77.3
- Name: fast_vit-s_coco
  In Collection: mmwsl default recipe
  Config: configs/fast/fast_vit-s_coco.py
  Metadata:
    Epochs: 3
- Name: fast_vit-s_no-prior_voc07
  In Collection: mmwsl default recipe
  Config: configs/fast/fast_vit-s_no-prior_voc07.py
  Metadata:
    Epochs: 9
  Results:
  - Task: Weakly Supervised Object Detection
    Dataset: VOC07 train -> dev (1,000 val images)
    Metrics:
      mAP: 63.1
  - Task: Weakly Supervised Semantic Segmentation
    Dataset: VOC07 train -> segmentation val
    Metrics:
      mIoU: 76.2
- Name: fast_vit-s_voc07
  In Collection: mmwsl default recipe
  Config: configs/fast/fast_vit-s_voc07.py
  Metadata:
    Epochs: 8
  Results:
  - Task: Weakly Supervised Object Detection
    Dataset: VOC07 train -> dev (1,000 val images)
    Metrics:
      mAP: 61.3
  - Task: Weakly Supervised Semantic Segmentation
    Dataset: VOC07 train -> segmentation val
    Metrics:
      mIoU: 72.8
- Name: fast_vit-s_voc12
  In Collection: mmwsl default recipe
  Config: configs/fast/fast_vit-s_voc12.py
  Metadata:
    Epochs: 8
