task: {kind: story}
method: {kind: frames}
