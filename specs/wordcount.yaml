# The ten most frequent words of a text. For your own: gale run specs/wordcount.yaml --set input=FILE
name: wordcount
params: {input: data/genesis.txt}

spouts:
  lines:
    use: file
    with: {path: "${input}"}

bolts:
  split:
    use: ../examples/rust/split
    parallelism: 2
    inputs: {lines: shuffle}
  count:
    use: ../examples/rust/count
    parallelism: 2
    inputs: {split: {fields: [word]}}
  top:
    use: ../examples/rust/top
    tick: 10s
    inputs: {count: global}
  show:
    use: stdout
    inputs: {top: global}
