"""Bundled configs at sizes that train in a moment."""

from posdiff.config.loading import load_run_config

NARROWER = {
    "tgcm": ["method={width: 32, layers: 1, topics: 4}", "encoder.width=16"],
    "slot_diffusion": ["method={width: 32, layers: 1, steps: 2, patience: 5}"],
    "po_la": ["method={size: 8, channels: 4}"],
    "ganzzle": ["method={width: 16, channels: [8, 8]}"],
}


def narrowed_encoder(key, encoder, corpus):
    if encoder is None:
        return []
    if encoder.kind == "story":
        return narrowed_encoder(f"{key}.image", encoder.image, corpus) + narrowed_encoder(
            f"{key}.text", encoder.text, corpus
        )
    if encoder.kind == "border":
        return [f"{key}={{fine_width: 8, coarse_width: 8, blocks: 1, code: 3}}"]
    if encoder.kind == "piece":
        backbone = [f"{key}.backbone={{model: '{corpus.vision_transformer}', size: 32, layers: 2}}"]
        return narrowed_encoder(f"{key}.border", encoder.border, corpus) + (backbone if encoder.backbone else [])
    if encoder.kind == "timm":
        return [f"{key}={{model: '{corpus.image_model}', size: 8, strides: [4]}}"]
    changes = [f"{key}.model={corpus.language_model('bert' if 'bert-base' in encoder.model else 'bart')}"]
    if encoder.kind == "text":
        changes += [f"{key}.tuned_layers={min(encoder.tuned_layers, 1)}"]
        changes += narrowed_encoder(f"{key}.companion", encoder.companion, corpus)
    return changes


def narrowed(name, corpus):
    """Only sizes and sources change: the optimiser, precision, ZeRO stage and kinds of part are the config's own."""
    config = load_run_config([name])
    shards = {"puzzle": corpus.puzzles, "sentences": corpus.sentences, "story": corpus.stories}[config.task.kind]
    changes = ["init=null", "init_only=null", *(f"data.{split}={shards}" for split in ("train", "val"))]
    changes += [f"data={{test: null, weights: null, val_limit: 1, budget: 20, workers: {min(config.data.workers, 1)}}}"]
    if config.task.kind == "puzzle":
        changes += [f"task.grids={'1x4' if config.method.kind == 'shreds' else '2x3'}", "train.validate_with=[]"]
    if config.method.kind == "shreds":
        changes += ["task.piece=64x20"]
    if config.task.kind == "puzzle" and config.task.augment.cuts:
        changes += ["task.augment.cuts=[{share: 0.5, grids: [1x4], piece: 70x2}]", "task.augment.page_cuts=[]"]
    if config.method.kind == "diffusion":
        changes += [f"method.inference_ratio={-(-config.method.timesteps // 3)}"]
        changes += [f"method.samples={min(config.method.samples, 2)}"]
    changes += NARROWER.get(config.method.kind, [])
    if config.train.global_budget:
        changes += ["train.global_budget=40"]
    if config.rerank:
        changes += [f"rerank={{model: '{corpus.causal_model()}', revision: main, max_tokens: 8}}"]
    changes += [f"train.accumulate={min(config.train.accumulate, 2)}"]
    if hasattr(config.denoiser, "width"):
        changes += ["denoiser={width: 32, layers: 1}"]
    return [name, *changes, *narrowed_encoder("encoder", config.encoder, corpus), "train.steps=2", f"out={name}"]
