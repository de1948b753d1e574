# Sort Story's unary model on text. A frozen Hugging Face encoder stands in for Skip-Thought.
task: {kind: sentences}
encoder: {kind: text, model: facebook/bart-base, pool: mean}
method: {kind: unary}
data: {train: shards/sind/train, val: shards/sind/val, budget: 3000, shuffle: 5000}
train: {steps: 800, lr: 1e-3, weight_decay: 0.1, validate_every: 200}
out: runs/unary
