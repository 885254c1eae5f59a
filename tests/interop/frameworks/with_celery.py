from celery import Celery
from common import URL, jobs_to_queue, record

app = Celery("jobs", broker=URL, backend=URL)


@app.task(name="double")
def double(number):
    record(number)
    return 2 * number


if numbers := jobs_to_queue():
    results = [double.delay(number) for number in numbers]
    assert [result.get(timeout=60) for result in results] == [2 * number for number in numbers]
else:
    app.worker_main(["worker", "--pool", "solo", "--loglevel", "warning"])
