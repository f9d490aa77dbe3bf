# Nexmark's query 0: every bid.
name: nexmark-q0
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
  results:
    parallelism: 2
    inputs: {bids: shuffle}
    use: stdout
    with: {format: csv, columns: [auction, bidder, price, at, extra]}
