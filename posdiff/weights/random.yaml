task: {kind: any}
method: {kind: random}
