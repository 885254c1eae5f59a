from common import URL, jobs_to_queue, run_job
from redis import Redis
from rq import Queue, Worker

queue = Queue(connection=Redis.from_url(URL))
if numbers := jobs_to_queue():
    for number in numbers:
        queue.enqueue(run_job, number)
else:
    Worker([queue], connection=queue.connection).work()
