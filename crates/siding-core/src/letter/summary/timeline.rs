//! Counts over time, in a fixed amount of memory.

const MOST_BUCKETS: usize = 256;

/// When some letters came. Its buckets widen as they span more time.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Timeline {
    /// The first and the last time.
    span: Option<(i64, i64)>,
    /// A bucket is `1 << shift` milliseconds wide.
    shift: u32,
    /// Those that are not empty, in order.
    buckets: Vec<(i64, u64)>,
}

impl Timeline {
    pub fn first(&self) -> Option<i64> {
        self.span.map(|(first, _)| first)
    }

    pub fn last(&self) -> Option<i64> {
        self.span.map(|(_, last)| last)
    }

    #[inline]
    pub fn add(&mut self, epoch_ms: i64) {
        self.cover(epoch_ms, epoch_ms);
        self.count(epoch_ms, 1);
    }

    pub fn merge(&mut self, other: &Self) {
        let Some((first, last)) = other.span else { return };
        self.cover(first, last);
        while self.shift < other.shift {
            self.widen();
        }
        other.buckets.iter().for_each(|&(bucket, count)| self.count(bucket << other.shift, count));
    }

    /// The counts in equal parts of `first..=last`. A bucket that spans two parts is shared between them.
    pub fn counts(&self, first: i64, last: i64, parts: usize) -> Vec<u64> {
        let Some((own_first, own_last)) = self.span else { return vec![0; parts] };
        let count_before = |time: f64| -> u64 {
            let share = |&(bucket, count): &(i64, u64)| {
                let start = (bucket << self.shift).max(own_first) as f64;
                let end = ((bucket << self.shift) | ((1 << self.shift) - 1)).min(own_last) as f64 + 1.0;
                (count as f64 * ((time - start) / (end - start).max(1.0)).clamp(0.0, 1.0)).round() as u64
            };
            self.buckets.iter().map(share).sum()
        };
        let width = (last as f64 + 1.0 - first as f64) / parts as f64;
        let edges: Vec<_> = (0..=parts).map(|part| count_before(first as f64 + width * part as f64)).collect();
        edges.windows(2).map(|edge| edge[1].saturating_sub(edge[0])).collect()
    }

    #[inline]
    fn cover(&mut self, first: i64, last: i64) {
        self.span = Some(self.span.map_or((first, last), |span| (span.0.min(first), span.1.max(last))));
    }

    #[inline]
    fn count(&mut self, epoch_ms: i64, count: u64) {
        let bucket = epoch_ms >> self.shift;
        // Letters mostly come in order.
        if let Some((_, last)) = self.buckets.last_mut().filter(|(last, _)| *last == bucket) {
            return *last += count;
        }
        match self.buckets.binary_search_by_key(&bucket, |&(bucket, _)| bucket) {
            Ok(at) => self.buckets[at].1 += count,
            Err(at) => self.buckets.insert(at, (bucket, count)),
        }
        while self.buckets.len() >= MOST_BUCKETS {
            self.widen();
        }
    }

    fn widen(&mut self) {
        self.shift += 1;
        self.buckets.iter_mut().for_each(|(bucket, _)| *bucket >>= 1);
        self.buckets.dedup_by(|later, kept| {
            kept.1 += if later.0 == kept.0 { later.1 } else { 0 };
            later.0 == kept.0
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_steady_stream_is_flat_and_a_pause_is_empty() {
        let (mut early, mut late) = (Timeline::default(), Timeline::default());
        (0..50_000).for_each(|second| early.add(second * 1000));
        late.add(99_999_999);
        late.merge(&early);

        let counts = late.counts(0, 99_999_999, 10);
        assert!(counts[..5].iter().all(|count| count.abs_diff(10_000) < 300), "{counts:?}");
        assert_eq!((&counts[6..], counts.iter().sum::<u64>()), (&[0, 0, 0, 1][..], 50_001));
        assert!(late.buckets.len() < MOST_BUCKETS);
    }
}
