from celery import Celery
from common import URL, jobs_to_queue, run_job

app = Celery("jobs", broker=URL, backend=URL)


@app.task(name="double")
def double(number):
    run_job(number)
    return 2 * number


if numbers := jobs_to_queue():
    for number in numbers:
        double.apply_async([number], task_id=str(number))
    assert [app.AsyncResult(str(it)).get(timeout=60) for it in range(numbers.start)] == [
        2 * it for it in range(numbers.start)
    ]
else:
    app.worker_main(["worker", "--pool", "solo", "--loglevel", "warning"])
