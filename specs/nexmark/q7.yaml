# Nexmark's query 7: the highest bids of each ten seconds.
name: nexmark-q7
params: {data: ../data/nexmark}

spouts:
  bids:
    use: file
    with:
      path: "${data}/bids-*.csv"
      format: csv
      fields: {auction: int, bidder: int, price: int, at: time-ms}
    parallelism: 2
    time: {field: at, lag: 4s}

bolts:
  highest:
    use: window
    with: {size: 10s, aggregate: {price: max(price)}, late: drop}
    inputs: {bids: global}
  candidates:
    use: join
    with: {kind: inner, within: 10s}
    parallelism: 2
    inputs:
      bids: {fields: [price]}
      highest: {fields: [price]}
  select:
    use: ../../examples/rust/nexmark-q7
    keep: [auction, bidder, price]
    inputs: {candidates: shuffle}
  results:
    parallelism: 2
    inputs: {select: shuffle}
    use: stdout
    with: {format: csv, columns: [auction, bidder, price, at]}
