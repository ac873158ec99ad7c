"""What a segmentation model sees of a scan, and which scans and flags it refuses."""

import numpy as np
from survey import DATA, SurveyCase, yard

MAP = np.array([351000, 4821000, 600, 0, 0, 0])


class Case(SurveyCase):
    def test_the_first_models_predict_and_resume_as_they_did(self):
        """They were saved at step 80, early enough for many labels to hang on small changes."""
        names = {"segmentation_v1.h5": 0, "segmentation_v1_centred.h5": MAP}
        labels = np.load(DATA / "segmentation_v1_labels.npy")
        for (name, shift), (at_80, at_90) in zip(names.items(), labels):
            self.copy_model(name)
            np.testing.assert_array_equal(self.predict(yard(26) + shift), at_80)
            self.train(self.write("a.csv", yard() + shift), "--resume", steps=90)
            self.assertGreater(np.sum(at_80 != at_90), 50)
            # Training rounds differently on other hardware.
            self.assertLess(np.sum(self.predict(yard(26) + shift) != at_90), 5)
