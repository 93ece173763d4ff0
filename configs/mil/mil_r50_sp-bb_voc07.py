# SP-bb: objectness from Edge Boxes.
# The prior has no weights, so this config can test any checkpoint of its base config.
_base_ = ["mil_r50_voc07.py"]

model = dict(decode_head=dict(priors=[dict(type="BoxPrior")]))
