# Sort Story's neural position embedding, on text.
extends: unary.yaml
encoder: {kind: lstm, model: sentence-transformers/all-MiniLM-L6-v2, max_tokens: 40}
method: {kind: npe, width: 64, dropout: 0.1}
train: {steps: 500, lr: 3e-3, validate_every: 100}
out: runs/npe
