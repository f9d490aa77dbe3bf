import static org.apache.flink.api.common.typeinfo.Types.BOOLEAN;
import static org.apache.flink.api.common.typeinfo.Types.DOUBLE;
import static org.apache.flink.api.common.typeinfo.Types.LIST;
import static org.apache.flink.api.common.typeinfo.Types.LONG;
import static org.apache.flink.api.common.typeinfo.Types.STRING;
import static org.apache.flink.api.common.typeinfo.Types.TUPLE;

import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import org.apache.flink.api.common.functions.AggregateFunction;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.state.ListState;
import org.apache.flink.api.common.state.ListStateDescriptor;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.api.java.tuple.Tuple;
import org.apache.flink.api.java.tuple.Tuple2;
import org.apache.flink.api.java.tuple.Tuple3;
import org.apache.flink.api.java.tuple.Tuple4;
import org.apache.flink.api.java.tuple.Tuple5;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.functions.co.KeyedCoProcessFunction;
import org.apache.flink.streaming.api.functions.co.ProcessJoinFunction;
import org.apache.flink.streaming.api.functions.windowing.WindowFunction;
import org.apache.flink.streaming.api.windowing.assigners.EventTimeSessionWindows;
import org.apache.flink.streaming.api.windowing.assigners.SlidingEventTimeWindows;
import org.apache.flink.streaming.api.windowing.assigners.TumblingEventTimeWindows;
import org.apache.flink.streaming.api.windowing.windows.TimeWindow;
import org.apache.flink.util.Collector;

/** The queries of harness/nexmark/queries.sql. Records are tuples, Flink's fastest type to serialize. */
final class NexmarkQueries {
    private static final Duration SIZE = Duration.ofSeconds(10), SLIDE = Duration.ofSeconds(2);
    private static final TypeInformation<Tuple2<Long, Long>> PAIR = TUPLE(LONG, LONG);
    private static final TypeInformation<Tuple3<Long, Long, Long>> TRIPLE = TUPLE(LONG, LONG, LONG);
    private static final TypeInformation<Tuple4<Long, Long, Long, Long>> QUAD = TUPLE(LONG, LONG, LONG, LONG);

    static DataStream<? extends Tuple> named(String query, NexmarkFiles files) {
        return switch (query) {
            case "q0" -> q0(files);
            case "q1" -> q1(files);
            case "q2" -> q2(files);
            case "q3" -> q3(files);
            case "q5" -> q5(files);
            case "q7" -> q7(files);
            case "q8" -> q8(files);
            case "q11" -> q11(files);
            default -> throw new IllegalArgumentException("there is no query " + query);
        };
    }

    /** Emits auction, bidder, price, at, extra. */
    private static DataStream<Tuple5<Long, Long, Long, Long, String>> q0(NexmarkFiles files) {
        return files.read("bids", TUPLE(LONG, LONG, LONG, LONG, STRING),
            row -> Tuple5.of(row.number(), row.number(), row.number(), row.skip(2).number(), row.lastText()));
    }

    /** As q0, with the price in euros. */
    private static DataStream<Tuple5<Long, Long, Double, Long, String>> q1(NexmarkFiles files) {
        var out = new Tuple5<Long, Long, Double, Long, String>();
        return q0(files).map(bid -> {
            out.setFields(bid.f0, bid.f1, bid.f2 * 0.908, bid.f3, bid.f4);
            return out;
        }, TUPLE(LONG, LONG, DOUBLE, LONG, STRING));
    }

    /** Emits auction, price. */
    private static DataStream<Tuple2<Long, Long>> q2(NexmarkFiles files) {
        return files.read("bids", PAIR, row -> Tuple2.of(row.number(), row.skip(1).number()))
            .filter(bid -> bid.f0 % 123 == 0);
    }

    /** Emits name, city, state, auction. */
    private static DataStream<Tuple4<String, String, String, Long>> q3(NexmarkFiles files) {
        // id, seller, category
        var auctions = files.read("auctions", TRIPLE, row -> Tuple3.of(row.number(), row.skip(6).number(), row.number()))
            .filter(auction -> auction.f2 == 10);
        var persons = files.read("persons", Sellers.PERSON, row -> Tuple4.of(row.number(), row.text(), row.skip(2).text(), row.text()))
            .filter(person -> person.f3.equals("or") || person.f3.equals("id") || person.f3.equals("ca"));
        return auctions.connect(persons).keyBy(auction -> auction.f1, person -> person.f0, LONG).process(new Sellers());
    }

    /** An id has one person, so an auction is kept only until its seller comes. */
    private static final class Sellers extends KeyedCoProcessFunction<
            Long, Tuple3<Long, Long, Long>, Tuple4<Long, String, String, String>, Tuple4<String, String, String, Long>> {
        /** id, name, city, state */
        static final TypeInformation<Tuple4<Long, String, String, String>> PERSON = TUPLE(LONG, STRING, STRING, STRING);

        private transient ValueState<Tuple4<Long, String, String, String>> seller;
        private transient ListState<Long> waiting;

        public void open(OpenContext context) {
            seller = getRuntimeContext().getState(new ValueStateDescriptor<>("seller", PERSON));
            waiting = getRuntimeContext().getListState(new ListStateDescriptor<>("waiting", LONG));
        }

        public void processElement1(Tuple3<Long, Long, Long> auction, Context at,
                Collector<Tuple4<String, String, String, Long>> out) throws Exception {
            var person = seller.value();
            if (person == null) waiting.add(auction.f0);
            else out.collect(Tuple4.of(person.f1, person.f2, person.f3, auction.f0));
        }

        public void processElement2(Tuple4<Long, String, String, String> person, Context at,
                Collector<Tuple4<String, String, String, Long>> out) throws Exception {
            seller.update(person);
            Iterable<Long> auctions = waiting.get();
            if (auctions == null) return;
            for (Long auction : auctions) out.collect(Tuple4.of(person.f1, person.f2, person.f3, auction));
            waiting.clear();
        }
    }

    /** Emits end, auction, bids. */
    private static DataStream<Tuple3<Long, Long, Long>> q5(NexmarkFiles files) {
        WindowFunction<Tuple2<Long, Long>, Tuple3<Long, Long, Long>, Long, TimeWindow> withEnd =
            (auction, window, total, out) -> out.collect(Tuple3.of(window.getEnd(), auction, total.iterator().next().f1));
        return files.read("bids", PAIR, row -> Tuple2.of(row.number(), row.skip(4).number()), (bid, none) -> bid.f1)
            .transform("count locally", PAIR, new NexmarkLocalCount(SLIDE.toMillis()))
            .keyBy(count -> count.f0, LONG)
            .window(SlidingEventTimeWindows.of(SIZE, SLIDE))
            // A new tuple, because the five windows that a count falls in may all hold the same one.
            .reduce((a, b) -> Tuple2.of(a.f0, a.f1 + b.f1), withEnd, TRIPLE)
            .filter(new NexmarkLeaders<>(count -> count.f0, count -> count.f2))
            .keyBy(count -> count.f0, LONG)
            .window(TumblingEventTimeWindows.of(SLIDE))
            .aggregate(new Hottest(), LIST(TRIPLE), LIST(TRIPLE))
            .flatMap((hottest, out) -> hottest.forEach(out::collect), TRIPLE);
    }

    /** Keeps the counts that tie for the highest. */
    private static final class Hottest implements AggregateFunction<
            Tuple3<Long, Long, Long>, List<Tuple3<Long, Long, Long>>, List<Tuple3<Long, Long, Long>>> {
        public List<Tuple3<Long, Long, Long>> createAccumulator() {
            return new ArrayList<>();
        }

        public List<Tuple3<Long, Long, Long>> add(Tuple3<Long, Long, Long> count, List<Tuple3<Long, Long, Long>> best) {
            long most = best.isEmpty() ? 0 : best.get(0).f2;
            if (count.f2 > most) best.clear();
            if (count.f2 >= most) best.add(count);
            return best;
        }

        public List<Tuple3<Long, Long, Long>> merge(List<Tuple3<Long, Long, Long>> a, List<Tuple3<Long, Long, Long>> b) {
            b.forEach(count -> add(count, a));
            return a;
        }

        public List<Tuple3<Long, Long, Long>> getResult(List<Tuple3<Long, Long, Long>> best) {
            return best;
        }
    }

    /** Emits auction, bidder, price, at. */
    private static DataStream<Tuple4<Long, Long, Long, Long>> q7(NexmarkFiles files) {
        var bids = files.read("bids", QUAD,
            row -> Tuple4.of(row.number(), row.number(), row.number(), row.skip(2).number()), (bid, none) -> bid.f3);
        long sizeMs = SIZE.toMillis();
        var highest = bids.filter(new NexmarkLeaders<>(bid -> bid.f3 / sizeMs, bid -> bid.f2))
            .map(bid -> bid.f2, LONG)
            .windowAll(TumblingEventTimeWindows.of(SIZE))
            .reduce(Math::max);
        // A window's result has the time of its last millisecond, so these bounds are the plan's filter too.
        return bids.keyBy(bid -> bid.f2, LONG)
            .intervalJoin(highest.keyBy(price -> price, LONG))
            .between(Duration.ZERO, SIZE.minusMillis(1))
            .process(new ProcessJoinFunction<Tuple4<Long, Long, Long, Long>, Long, Tuple4<Long, Long, Long, Long>>() {
                public void processElement(Tuple4<Long, Long, Long, Long> bid, Long price, Context at,
                        Collector<Tuple4<Long, Long, Long, Long>> out) {
                    out.collect(bid);
                }
            }, QUAD);
    }

    /** Emits id, name, start. */
    private static DataStream<Tuple3<Long, String, Long>> q8(NexmarkFiles files) {
        // id, name or null, at, whether there is an auction: one type, so that a window can reduce both sides as they come.
        TypeInformation<Tuple4<Long, String, Long, Boolean>> type = TUPLE(LONG, STRING, LONG, BOOLEAN);
        var persons = files.read("persons", type,
            row -> Tuple4.of(row.number(), row.text(), row.skip(4).number(), false), (person, none) -> person.f2);
        var auctions = files.read("auctions", type, row -> {
            long at = row.skip(5).number();
            return Tuple4.of(row.skip(1).number(), null, at, true);
        }, (auction, none) -> auction.f2);
        WindowFunction<Tuple4<Long, String, Long, Boolean>, Tuple3<Long, String, Long>, Long, TimeWindow> ifBoth =
            (id, window, reduced, out) -> {
                var seen = reduced.iterator().next();
                if (seen.f1 != null && seen.f3) out.collect(Tuple3.of(id, seen.f1, window.getStart()));
            };
        return persons.union(auctions)
            .keyBy(event -> event.f0, LONG)
            .window(TumblingEventTimeWindows.of(SIZE))
            .reduce((seen, event) -> {
                if (event.f3) seen.f3 = true;
                else seen.f1 = event.f1;
                return seen;
            }, ifBoth, TUPLE(LONG, STRING, LONG));
    }

    /** Emits bidder, bids, start, end. */
    private static DataStream<Tuple4<Long, Long, Long, Long>> q11(NexmarkFiles files) {
        WindowFunction<Long, Tuple4<Long, Long, Long, Long>, Long, TimeWindow> session = (bidder, window, bids, out) ->
            out.collect(Tuple4.of(bidder, bids.iterator().next(), window.getStart(), window.getEnd() + 1));
        return files.read("bids", PAIR, row -> Tuple2.of(row.skip(1).number(), row.skip(3).number()), (bid, none) -> bid.f1)
            .keyBy(bid -> bid.f0, LONG)
            // A millisecond short, which `session` adds back, because Flink merges windows that only touch.
            .window(EventTimeSessionWindows.withGap(SIZE.minusMillis(1)))
            .aggregate(new Count(), session, LONG, QUAD);
    }

    private static final class Count implements AggregateFunction<Tuple2<Long, Long>, Long, Long> {
        public Long createAccumulator() { return 0L; }
        public Long add(Tuple2<Long, Long> bid, Long count) { return count + 1; }
        public Long merge(Long a, Long b) { return a + b; }
        public Long getResult(Long count) { return count; }
    }
}
