task: {kind: frames}
encoder: {kind: frames}
denoiser: {kind: precedence, width: 64, layers: 1}
method: {kind: diffusion, inference_ratio: 60}
data: {train: clips-train.tar, val: clips-val.tar, budget: 96}
train: {steps: 100, lr: 3e-3}
out: runs/frames
