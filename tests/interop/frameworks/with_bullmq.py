import asyncio

from bullmq import Queue, Worker
from common import URL, jobs_to_queue, run_job


async def process(job, _token):
    run_job(job.data["number"])


async def main():
    if numbers := jobs_to_queue():
        queue = Queue("jobs", {"connection": URL})
        for number in numbers:
            await queue.add("record", {"number": number})
        await queue.close()
    else:
        _worker = Worker("jobs", process, {"connection": URL})
        await asyncio.Event().wait()


asyncio.run(main())
