//! The same work for many nodes at once.

use std::thread;

/// The outcomes, in order, with at most `width` threads at a time.
pub fn map<T: Send, R: Send>(width: usize, items: impl IntoIterator<Item = T>, work: impl Fn(T) -> R + Sync) -> Vec<R> {
    let (mut items, mut outcomes, work) = (items.into_iter().peekable(), Vec::new(), &work);
    while items.peek().is_some() {
        thread::scope(|scope| {
            let threads: Vec<_> = items.by_ref().take(width).map(|item| scope.spawn(move || work(item))).collect();
            outcomes.extend(threads.into_iter().map(|thread| thread.join().expect("the work does not panic")));
        });
    }
    outcomes
}

/// A thread for each item.
pub fn all<T: Send, R: Send>(items: impl IntoIterator<Item = T>, work: impl Fn(T) -> R + Sync) -> Vec<R> {
    map(usize::MAX, items, work)
}
