from .catalogue.registration import register_task as register_task
from .ctu import Ctu_CenterNet as Ctu_CenterNet
from .ctu import Ctu_CRNN as Ctu_CRNN
from .ctu import Ctu_LaneNet as Ctu_LaneNet
from .ctu import Ctu_SSD as Ctu_SSD
from .ctu import Ctu_YoloV3 as Ctu_YoloV3
from .engine.registration import register_model as register_model
from .exporting import export_run as export_run
from .importing import import_gluoncv as import_gluoncv
from .loading import load as load
from .own_loop import as_model as as_model
from .own_loop import save as save
from .pipelines.gate import Gate as Gate
from .results import Detections as Detections
from .review.audit import audit as audit
from .review.evaluation import check as check
from .review.evaluation import compare as compare
from .review.evaluation import evaluate as evaluate
from .training import train as train
from .utils.errors import UserError as UserError
from .video.tracker import Tracker as Tracker
from .watching import Watcher as Watcher
from .watching import watch as watch
from .zoo import get_model as get_model
from .zoo import list_models as list_models
from .zoo import load_net as load_net

__version__: str
