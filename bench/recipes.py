"""The two puzzle recipes as the GPU check trains them: on the bundled photographs, with nothing to download."""

_OFFLINE = {"best": [], "paper": ["encoder.pretrained=false"]}
_NARROW = {
    "best": ["encoder.border={blocks: 1, code: 3}", "method={width: 32, layers: 1, steps: 2}", "task.augment.cuts=[]"],
    "paper": ["encoder={model: test_efficientnet, size: 8, strides: [4]}", "method.inference_ratio=100"],
}
_SMALL = ["task.grids=[2x3,3x3]", "data={budget: 24, workers: 1, val_limit: 1}"]
RECIPES = tuple(_OFFLINE)


def recipe(name: str, small: bool, shards: str = "bundled:train") -> list[str]:
    data = [f"data.train={shards}", "data.val=bundled:val", "train.global_budget=null"]
    return [f"configs/puzzle/{name}.yaml", *data, *_OFFLINE[name], *(_NARROW[name] + _SMALL if small else [])]
