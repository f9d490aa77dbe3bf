# Nexmark's query 5: the auctions with the most bids in the last ten seconds, every two.
name: nexmark-q5
params: {data: ../data/nexmark}

spouts:
  bids:
    use: file
    with:
      path: "${data}/bids-*.csv"
      format: csv
      fields: {auction: int, at: time-ms}
    parallelism: 2
    time: {field: at, lag: 4s}

bolts:
  counts:
    use: window
    with: {size: 10s, slide: 2s, aggregate: {bids: count}, late: drop}
    parallelism: 2
    inputs: {bids: {fields: [auction]}}
  hottest:
    use: ../../examples/rust/nexmark-q5
    parallelism: 2
    inputs: {counts: {fields: [end]}}
  results:
    parallelism: 2
    inputs: {hottest: shuffle}
    use: stdout
    with: {format: csv, columns: [end, auction, bids]}
