with rt.inject("bitflip:lane=1"):
    assert step.run().verdict == "majority"

before = y.numpy()
with rt.inject("oom:lane=all,rate=1"):
    try:
        step.run()
    except tercet.ResourcesError as error:
        print(error.blame, error.guarantee)
assert (y.numpy() == before).all()
rt.close()
