import psutil
import torch

from posdiff.config.loading import load_run_config
from posdiff.evaluation.feature_cache import with_features
from posdiff.io.sources import open_source
from support import loader_of


def test_cached_features_cross_from_a_worker_whole_and_hold_no_file_descriptors(corpus):
    configs = [load_run_config([*corpus.text_run(), "data.budget=2000", f"data.workers={n}"]) for n in (0, 1)]
    source = with_features(
        open_source(str(corpus.sentences), "sentences"), configs[0].task, configs[0].build().frozen()
    )
    here, there = (loader_of(config, source) for config in configs)
    expected, before = here.take().examples, psutil.Process().num_fds()
    examples = there.take().examples
    opened = psutil.Process().num_fds() - before
    there.close()
    assert len(examples) > 50
    assert opened < 5
    torch.testing.assert_close(*([one.given.cached for one in batch] for batch in (examples, expected)))
