# Prints the three most used words of the last five minutes, every minute.
name: trending
params: {input: data/posts.jsonl}

spouts:
  posts:
    use: file
    with: {path: "${input}", format: jsonl, fields: {at: time, line: {from: text, kind: string}}}
    time: {field: at, lag: 30s}

bolts:
  split:
    use: ../examples/rust/split
    parallelism: 2
    inputs: {posts: shuffle}
  counts:
    use: window
    with: {size: 5m, slide: 1m, aggregate: {count: count}, late: drop}
    parallelism: 2
    inputs: {split: {fields: [word]}}
  rank:
    use: ../examples/rust/rank
    with: {size: 3}
    inputs: {counts: {fields: [end]}}
  show:
    use: stdout
    inputs: {rank: global}
