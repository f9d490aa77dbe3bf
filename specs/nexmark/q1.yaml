# Nexmark's query 1: every bid, with its price in euros.
name: nexmark-q1
params: {data: ../data/nexmark}

spouts:
  bids:
    use: file
    with:
      path: "${data}/bids-*.csv"
      format: csv
      fields: {auction: int, bidder: int, price: int, at: time-ms, extra: string}
    parallelism: 2

bolts:
  convert:
    use: ../../examples/rust/nexmark-q1
    parallelism: 2
    keep: all
    inputs: {bids: shuffle}
  results:
    parallelism: 2
    inputs: {convert: shuffle}
    use: stdout
    with: {format: csv, columns: [auction, bidder, price, at, extra]}
