from mail.framework import task


@task(queue_name="mail")
def double(number):
    return 2 * number


@task
async def halve(number):
    return number / 2
