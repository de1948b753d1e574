task: {kind: story}
method: {kind: pages}
