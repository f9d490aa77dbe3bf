-- What each query must give, over the views that duck.py makes. Times are milliseconds since 1970.

CREATE MACRO window_start(ms, size) AS ms - ms % size;

CREATE VIEW q0 AS
SELECT auction, bidder, price, "at", extra FROM bids;

CREATE VIEW q1 AS
SELECT auction, bidder, price::DOUBLE * 0.908::DOUBLE AS price, "at", extra FROM bids;

CREATE VIEW q2 AS
SELECT auction, price FROM bids WHERE auction % 123 = 0;

CREATE VIEW q3 AS
SELECT name, city, state, auctions.id AS auction
FROM auctions JOIN persons ON seller = persons.id
WHERE category = 10 AND state IN ('or', 'id', 'ca');

-- A bid is in five windows of 10 s, which end 2 s apart.
CREATE VIEW q5 AS
SELECT * FROM (
    SELECT window_start("at", 2000) + ahead AS "end", auction, count(*) AS bids
    FROM bids, generate_series(2000, 10000, 2000) AS steps(ahead)
    GROUP BY ALL
)
QUALIFY bids = max(bids) OVER (PARTITION BY "end");

CREATE VIEW q7 AS
SELECT auction, bidder, price, "at" FROM bids
QUALIFY price = max(price) OVER (PARTITION BY window_start("at", 10000));

CREATE VIEW q8 AS
SELECT id, name, window_start(persons."at", 10000) AS start
FROM persons SEMI JOIN auctions
ON seller = persons.id AND window_start(auctions."at", 10000) = window_start(persons."at", 10000);

-- A session is numbered by how many have opened up to its time. The sum takes in the bids of
-- the same millisecond, so their order does not matter.
CREATE VIEW q11 AS
WITH marked AS (
    SELECT bidder, "at", coalesce("at" - lag("at") OVER (PARTITION BY bidder ORDER BY "at") >= 10000, true) AS opens
    FROM bids
), numbered AS (
    SELECT bidder, "at", sum(opens::INT) OVER (PARTITION BY bidder ORDER BY "at") AS session FROM marked
)
SELECT bidder, count(*) AS bids, min("at") AS start, max("at") + 10000 AS "end"
FROM numbered GROUP BY bidder, session;
