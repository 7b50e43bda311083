from memtax.models.toys import Recall


class Dimmed(Recall):
    def rollout(self, request):
        for frames in super().rollout(request):
            yield frames // 2
