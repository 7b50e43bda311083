from memtax.methods.reference import Recall


class Mirrored(Recall):
    def rollout(self, request):
        for frames in super().rollout(request):
            yield frames[:, :, ::-1]
